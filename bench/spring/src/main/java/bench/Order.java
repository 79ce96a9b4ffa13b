package bench;

import java.time.Instant;
import java.time.temporal.ChronoUnit;

/** The event with one listener. It has the fields of the Go systems' event. */
public record Order(long id, String customer, String sku, int quantity, long amountCents, String currency,
    long placedAt, String address) {

  /** The event with three listeners. */
  public record Shared(Order order) {}

  static Order of(long id, int keys) {
    return new Order(id, "customer-" + (keys > 0 ? id % keys : id), "SKU-" + id % 5000, (int) (id % 9) + 1,
        100 + id % 90000, "EUR", nowInMicroseconds(),
        id % 900 + " Harbour Road, Building C, third floor, goods entrance at the back of the yard, 20457 Hamburg, Germany");
  }

  static long nowInMicroseconds() {
    return ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
  }
}
