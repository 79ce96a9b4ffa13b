package bench;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/** Records which listener handled which event. A repeat counts once. */
final class Tally {
  private final Command setup;
  private final BitSet handled = new BitSet();
  private final List<Long> latencies = new ArrayList<>();

  Tally(Command setup) {
    this.setup = setup;
  }

  synchronized void add(int listener, Order order) {
    handled.set((int) order.id() * setup.listeners() + listener);
    if (setup.timed()) {
      latencies.add((Order.nowInMicroseconds() - order.placedAt()) * 1000);
    }
  }

  synchronized int distinct() {
    return handled.cardinality();
  }

  synchronized List<Long> latencies() {
    return List.copyOf(latencies);
  }
}
