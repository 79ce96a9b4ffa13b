package bench;

/** A line from the benchmark. Times are in nanoseconds. */
record Command(String name, String url, String user, String password, String brokers, String work, String pace,
    int listeners, int threads, int connections, boolean timed, int publishers, long duration, long interval, int keys) {}
