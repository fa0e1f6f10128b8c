cases:
  - name: the chart follows plays, changes of genre and deletions
    partitions: 3
    steps:
      - input: events.jsonl
        stores:
          charts:
            rock: [[ford, 3], [canal, 2], [anchor, 1], [brook, 1], [delta, 1]]
            jazz: [[gully, 1]]
      - input: { topic: songs, key: ford, value: { genre: jazz } }
        stores:
          charts:
            rock: [[canal, 2], [anchor, 1], [brook, 1], [delta, 1], [eddy, 1]]
            jazz: [[ford, 3], [gully, 1]]
      - input:
          - { topic: songs, key: ford, value: null }
          - { topic: songs, key: gully, value: null }
        output:
          top-five:
            - { key: jazz, value: [[gully, 1]] }
            - { key: jazz, value: null }

  - name: a play makes one new chart, with no dip between
    input:
      - { topic: songs, key: anchor, value: { genre: rock } }
      - { topic: plays, key: anchor, value: {} }
      - { topic: plays, key: anchor, value: {} }
    output:
      top-five:
        - { key: rock, value: [[anchor, 1]] }
        - { key: rock, value: [[anchor, 2]] }
