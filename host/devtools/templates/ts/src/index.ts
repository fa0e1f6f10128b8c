import * as weir from "weir-sdk";

/** The plugin's `settings` in pipeline.yaml. */
interface Settings {
  min_amount: number;
}

/** Types are gone at run time, so whatever a record holds is `unknown` until it is checked. */
interface Order {
  amount: unknown;
}

interface Total {
  orders: number;
  amount: number;
}

/** Money is whole cents, since fractions are inexact. */
function cents(amount: unknown): number {
  if (typeof amount === "number" && Number.isSafeInteger(amount)) return amount;
  throw new TypeError(`expected a whole number of cents, not the ${typeof amount} ${amount}`);
}

export const settings = weir.settings((given): Settings => ({ min_amount: cents(given.min_amount) }));

export const is_large = weir.filter(
  (order: Order, { settings }: weir.Context<Settings>) => cents(order.amount) >= settings.min_amount,
);

export const total = weir.aggregator({
  initial: (): Total => ({ orders: 0, amount: 0 }),
  add: (total, order: Order) => ({ orders: total.orders + 1, amount: total.amount + cents(order.amount) }),
});
