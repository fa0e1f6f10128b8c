application: daily-revenue
nodes:
  payments: { stream: payments, timestamp: { field: at } }
  paid:     { from: payments, filter: { expr: 'value.status == "succeeded"' } }
  daily:
    from: paid
    group_by: { expr: value.merchant }
    aggregate:
      revenue: { sum: 'value.amount - value.?fee.orValue(0)' }
      buyers:  { count_distinct: value.user }
      p95:     { approx_percentile: value.amount, at: 95 }
    window: { calendar: day, zone: Europe/Berlin, grace: 1h }
    emit: final
    to: daily-revenue
  late: { from: daily.late, to: late-payments }
