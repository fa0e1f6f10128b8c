import * as weir from "weir-sdk";

// `settings` are the plugin's, in pipeline.yaml.
export const is_large = weir.filter((order, { settings }) => order.amount >= settings.min_amount);

export const total = weir.aggregator({
  initial: () => ({ orders: 0, amount: 0 }),
  add(total, order) {
    total.orders += 1;
    total.amount += order.amount;
  },
});
