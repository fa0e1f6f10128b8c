cases:
  - name: counts words across lines and partitions
    partitions: 3
    input: events.jsonl
    stores:
      counts: { the: 4, river: 2, weir: 2, feeds: 1, slows: 1 }

  - name: every word updates its count, whatever its case
    input: { topic: lines, value: "Éclair, tea... ÉCLAIR" }
    output:
      word-counts:
        - { key: éclair, value: 1 }
        - { key: tea, value: 1 }
        - { key: éclair, value: 2 }
