package bench;

import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import java.util.Collections;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.context.ApplicationContext;
import org.springframework.core.io.ClassPathResource;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.init.ResourceDatabasePopulator;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.modulith.events.FailedEventPublications;
import org.springframework.modulith.events.ResubmissionOptions;
import org.springframework.transaction.support.TransactionTemplate;
import tools.jackson.databind.json.JsonMapper;

/** The application on one database. The benchmark's README.md explains the tuning. */
final class Run {
  private static final int RESUBMISSION_BATCH = 500;
  private static final String SCHEMAS = "org/springframework/modulith/events/jdbc/schemas/v2/";

  final HikariDataSource pool;
  final ThreadPoolExecutor executor;
  final Tally tally;

  private final Command setup;
  private final KafkaTemplate<String, byte[]> kafka;
  private final AtomicLong next = new AtomicLong();
  private ApplicationContext context;
  private JdbcTemplate jdbc;
  private TransactionTemplate transactions;
  private CompletableFuture<Void> resubmission = CompletableFuture.completedFuture(null);
  private volatile boolean stopped;

  Run(Command setup) {
    this.setup = setup;
    tally = new Tally(setup);

    var config = new HikariConfig();
    config.setJdbcUrl(setup.url());
    config.setUsername(setup.user());
    config.setPassword(setup.password());
    config.setMaximumPoolSize(setup.connections());
    config.setAutoCommit(false);
    config.addDataSourceProperty("prepareThreshold", "1");
    config.setInitializationFailTimeout(30_000); // with blockUntilFilled, the pool is full before the clock starts
    pool = new HikariDataSource(config);

    executor = new ThreadPoolExecutor(setup.threads(), setup.threads(), 0, TimeUnit.SECONDS, new LinkedBlockingQueue<>());
    executor.prestartAllCoreThreads();
    kafka = new KafkaTemplate<>(new DefaultKafkaProducerFactory<>(
        Map.of("bootstrap.servers", setup.brokers(), "acks", "all", "linger.ms", 2, "enable.metrics.push", false),
        new StringSerializer(), new ByteArraySerializer()));
  }

  void join(ApplicationContext context) {
    this.context = context;
    jdbc = context.getBean(JdbcTemplate.class);
    transactions = context.getBean(TransactionTemplate.class);
  }

  void install() {
    new ResourceDatabasePopulator(new ClassPathResource(SCHEMAS + "schema-postgresql.sql"),
        new ClassPathResource(SCHEMAS + "schema-postgresql-archive.sql")).execute(pool);
    transactions.executeWithoutResult(tx -> jdbc.execute("""
        DROP INDEX event_publication_serialized_event_hash_idx, event_publication_by_completion_date_idx,
          event_publication_archive_serialized_event_hash_idx"""));
  }

  void handle(int listener, Order order) throws Exception {
    switch (setup.work()) {
      case "sleep" -> Thread.sleep(5);
      case "insert" -> transactions.executeWithoutResult(
          tx -> jdbc.update("INSERT INTO ledger VALUES (?, ?)", order.id(), order.amountCents()));
      case "kafka" -> kafka.send("orders", order.customer(), JsonMapper.shared().writeValueAsBytes(order)).get();
      default -> { }
    }
    tally.add(listener, order);
  }

  void start() {
    if (setup.pace().equals("drain")) {
      resubmission = CompletableFuture.runAsync(this::resubmit, task -> new Thread(task).start());
    }
  }

  /** Keeps the executor fed. One transaction for a batch saves a commit for each publication. */
  private void resubmit() {
    var failed = context.getBean(FailedEventPublications.class);
    var options = ResubmissionOptions.defaults().withBatchSize(RESUBMISSION_BATCH);
    while (!stopped) {
      if (executor.getQueue().size() < 2 * RESUBMISSION_BATCH) {
        transactions.executeWithoutResult(tx -> failed.resubmit(options));
      }
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(2));
    }
  }

  long publish(Command load) throws Exception {
    long first = next.get();
    long began = System.nanoTime();
    Callable<Void> publisher = () -> {
      for (long due = began; System.nanoTime() - began < load.duration(); due += load.interval()) {
        LockSupport.parkNanos(due - System.nanoTime());
        place(Order.of(next.getAndIncrement(), load.keys()));
      }
      return null;
    };
    var threads = Executors.newFixedThreadPool(load.publishers());
    try {
      for (var result : threads.invokeAll(Collections.nCopies(load.publishers(), publisher))) {
        result.get();
      }
    } finally {
      threads.shutdown();
    }
    return next.get() - first;
  }

  private void place(Order order) {
    transactions.executeWithoutResult(tx -> {
      jdbc.update("INSERT INTO orders VALUES (?, ?, ?)", order.id(), order.customer(), order.amountCents());
      context.publishEvent(setup.listeners() == 1 ? order : new Order.Shared(order));
    });
  }

  void stop() throws InterruptedException {
    stopped = true;
    resubmission.join();
    executor.getQueue().clear();
    executor.shutdown();
    if (!executor.awaitTermination(30, TimeUnit.SECONDS)) {
      throw new IllegalStateException("listeners still run 30 s after the stop");
    }
  }

  void close() throws InterruptedException {
    try (pool) {
      stop();
      kafka.getProducerFactory().reset();
    }
  }
}
