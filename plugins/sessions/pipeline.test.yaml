cases:
  - name: a view that arrives out of order joins two visits into one
    steps:
      - input: events.jsonl
        output:
          visits:
            - key: bob
              window: { start: 2024-05-01T09:05:00Z, end: 2024-05-01T09:05:00Z }
              value: { views: 1, pages: [/home] }
            - key: alice
              window: { start: 2024-05-01T09:00:00Z, end: 2024-05-01T09:40:00Z }
              value: { views: 3, pages: [/cart, /home] }
      - drain: true
        output:
          visits: [{ key: alice, value: { views: 1, pages: [/help] } }]

  - name: a visit ends once the gap and the grace have passed
    steps:
      - input: { key: alice, value: { page: /home, at: 2024-05-01T09:00:00Z } }
        advance_to: 2024-05-01T09:45:00Z
        output: { visits: [] }
      - advance_to: 2024-05-01T09:45:00.001Z
        output:
          visits: [{ key: alice, value: { views: 1, pages: [/home] } }]

  - name: a view of a visit that has ended is set aside
    input:
      - { key: alice, value: { page: /home, at: 2024-05-01T12:00:00Z } }
      - { key: bob, value: &late { page: /cart, at: 2024-05-01T09:00:00Z } }
    output:
      visits: []
      late-page-views: [{ key: bob, value: *late }]
