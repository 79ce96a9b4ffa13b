package bench;

import org.springframework.scheduling.annotation.Async;
import org.springframework.stereotype.Component;
import org.springframework.transaction.event.TransactionalEventListener;

/**
 * These are module listeners without the transaction that {@code @ApplicationModuleListener} would open for every
 * event. Only the work that writes opens one.
 */
@Component
public class Listeners {
  private final Peer.Current current;

  Listeners(Peer.Current current) {
    this.current = current;
  }

  @Async
  @TransactionalEventListener
  public void only(Order order) throws Exception {
    current.run.handle(0, order);
  }

  @Async
  @TransactionalEventListener
  public void first(Order.Shared event) throws Exception {
    current.run.handle(0, event.order());
  }

  @Async
  @TransactionalEventListener
  public void second(Order.Shared event) throws Exception {
    current.run.handle(1, event.order());
  }

  @Async
  @TransactionalEventListener
  public void third(Order.Shared event) throws Exception {
    current.run.handle(2, event.order());
  }
}
