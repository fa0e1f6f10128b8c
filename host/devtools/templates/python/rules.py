from dataclasses import dataclass

import weir


@dataclass
class Order:
    amount: int  # whole cents; for "12.50" or 12.50, use `Decimal` and never `float`


@dataclass
class Total:
    orders: int = 0
    amount: int = 0


@weir.filter
def is_large(order: Order, ctx: weir.Context) -> bool:
    minimum: int = ctx.settings["min_amount"]
    return order.amount >= minimum


@weir.aggregator(initial=Total)
def total(total: Total, order: Order) -> Total:
    return Total(total.orders + 1, total.amount + order.amount)
