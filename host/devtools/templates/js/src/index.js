import * as weir from "weir-sdk";

/**
 * Money is whole cents, since fractions are inexact. Nothing else checks a record: `0 + "120"` is "0120".
 * @param {unknown} amount
 */
function cents(amount) {
  if (typeof amount === "number" && Number.isSafeInteger(amount)) return amount;
  throw new TypeError(`expected a whole number of cents, not the ${typeof amount} ${amount}`);
}

// `settings` are the plugin's, in pipeline.yaml.
export const is_large = weir.filter((order, { settings }) => cents(order.amount) >= cents(settings.min_amount));

export const total = weir.aggregator({
  initial: () => ({ orders: 0, amount: 0 }),
  add(total, order) {
    total.orders += 1;
    total.amount += cents(order.amount);
  },
});
