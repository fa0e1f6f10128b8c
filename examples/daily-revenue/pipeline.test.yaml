x-paid: &paid { status: succeeded, merchant: m-1, user: u-1, amount: 10 }

cases:
  - name: the day on which the clocks go forward has 23 hours
    steps:
      - input:
          - { value: { <<: *paid, at: "2025-03-30T00:00:00+01:00", amount: 0.1 } }
          - { value: { <<: *paid, at: "2025-03-30T09:00:00+02:00", amount: 0.2 } }
          - { value: { <<: *paid, at: "2025-03-30T10:00:00+02:00", status: failed } }
          - { value: { <<: *paid, at: "2025-03-30T11:00:00+02:00", merchant: m-2 } }
          - { value: { <<: *paid, at: "2025-03-30T23:59:59+02:00", user: u-2, amount: 50, fee: 1.5 } }
          - { value: { <<: *paid, at: "2025-03-31T00:00:00+02:00" } }
        output: { daily-revenue: [] }
      - advance_to: "2025-03-31T01:00:00+02:00"
        output:
          daily-revenue:
            - key: m-1
              value: { revenue: 48.8, buyers: 2, p95: 50 }
              window: { start: 1743289200000, end: 1743372000000 }
            - { key: m-2, value: { revenue: 10, buyers: 1, p95: 10 } }

  - name: a payment after the grace is set aside
    input:
      - { value: { <<: *paid, at: "2025-06-02T01:00:00+02:00" } }
      - { value: { <<: *paid, at: "2025-06-01T23:00:00+02:00" } }
    output: { daily-revenue: [], late-payments: [{ key: m-1 }] }
