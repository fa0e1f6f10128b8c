application: best-sellers
nodes:
  orders: { stream: orders }
  items:  { from: orders, flat_map: { expr: value.items } }
  sold:
    from: items
    group_by: { expr: value.sku }
    aggregate:
      category: { last: value.category }
      units:    { sum: value.qty }
  chart:
    from: sold
    group_by: { expr: value.category }
    aggregate:
      best: { top: '{"sku": key, "units": value.units}', by: value.units, n: 2 }
    to: best-sellers
