cases:
  - name: a retry is caught, even from another sender
    partitions: 4
    input: events.jsonl
    output:
      unique-payments:
        - { key: p-1, value: { id: p-1, cents: 1250 } }
        - { key: p-2, value: { id: p-2, cents: 400 } }
        - { key: p-3, value: { id: p-3, cents: 990 } }
      repeated-payments:
        - { key: p-1, timestamp: 2024-05-01T09:01:00Z }

  - name: an id is forgotten ten minutes after it first came
    steps:
      - input:
          - { value: { id: p-1 }, timestamp: 0 }
          - { value: { id: p-1 }, timestamp: 599000 }
        output:
          unique-payments: [{ timestamp: 0 }]
        stores:
          unique.seen: { p-1: 0 }
      - input: { value: { id: p-1 }, timestamp: 601000 }
        output:
          unique-payments: [{ timestamp: 601000 }]
