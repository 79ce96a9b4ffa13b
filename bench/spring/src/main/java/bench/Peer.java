package bench;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.Executor;
import javax.sql.DataSource;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.jdbc.datasource.DelegatingDataSource;
import org.springframework.scheduling.annotation.AsyncConfigurer;
import tools.jackson.databind.json.JsonMapper;

/** Takes the benchmark's commands. One application context serves every run, so that its code stays compiled. */
@SpringBootApplication(proxyBeanMethods = false)
public class Peer {

  /** Leads the context to the pool and the threads of the run in progress. */
  static final class Current {
    volatile Run run;
    ApplicationContext context;
  }

  @Bean
  DataSource dataSource(Current current) {
    return new DelegatingDataSource() {
      @Override
      public DataSource getTargetDataSource() {
        return current.run.pool;
      }
    };
  }

  @Bean
  AsyncConfigurer asyncConfigurer(Current current) {
    return new AsyncConfigurer() {
      @Override
      public Executor getAsyncExecutor() {
        return task -> current.run.executor.execute(task);
      }
    };
  }

  public static void main(String[] args) throws Exception {
    var answers = System.out;
    System.setOut(System.err);
    var json = JsonMapper.shared();
    var current = new Current();
    var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = commands.readLine()) != null;) {
      Map<String, ?> answer;
      try {
        answer = obey(current, json.readValue(line, Command.class));
      } catch (Exception e) {
        answer = Map.of("error", e.toString());
      }
      answers.println(json.writeValueAsString(answer));
    }
    // An orderly shutdown would look for incomplete publications in a database that is gone.
    Runtime.getRuntime().halt(0);
  }

  private static Map<String, ?> obey(Current current, Command command) throws Exception {
    var run = current.run;
    return switch (command.name()) {
      case "publish" -> Map.of("count", run.publish(command));
      case "seen" -> Map.of("count", run.tally.distinct());
      case "latencies" -> Map.of("latencies", run.tally.latencies());
      default -> {
        switch (command.name()) {
          case "open" -> open(current, command);
          case "install" -> run.install();
          case "start" -> run.start();
          case "stop" -> run.stop();
          case "close" -> run.close();
          default -> throw new IllegalArgumentException("unknown command " + command.name());
        }
        yield Map.of();
      }
    };
  }

  private static void open(Current current, Command setup) {
    current.run = new Run(setup);
    if (current.context == null) {
      var application = new SpringApplication(Peer.class);
      application.addInitializers(context -> context.getBeanFactory().registerSingleton("current", current));
      current.context = application.run();
    }
    current.run.join(current.context);
  }
}
