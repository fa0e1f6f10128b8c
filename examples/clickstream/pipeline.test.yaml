x-click: &click { id: 1, url: "/Shop?token=abc", email: " A@Example.org", ip: 192.0.2.17, agent: Firefox }

cases:
  - name: a click is cleaned and masked, and keeps its key
    input: { key: s-1, value: *click }
    output:
      bot-clicks: []
      clean-clicks:
        - key: s-1
          value:
            id: 1
            url: /shop
            visitor: e16bfe08be114c7b3737aa01ce504ebcb5d13fc44897c38c6cac63ddc7151463
            network: "192.0.2"
            agent: Firefox

  - name: a bot goes to its own topic
    input: { key: s-1, value: { <<: *click, agent: ExampleBot/2 } }
    output: { bot-clicks: [{ key: s-1 }], clean-clicks: [] }

  - name: a click with an empty URL or none is dropped
    input:
      - { value: { <<: *click, url: "" } }
      - { value: { id: 2 } }
    output: { bot-clicks: [], clean-clicks: [] }

  - name: an id passes once in ten minutes
    input:
      - { key: s-1, value: *click, timestamp: 0 }
      - { key: s-2, value: *click, timestamp: 599999 }
      - { key: s-3, value: *click, timestamp: 600000 }
    output: { clean-clicks: [{ key: s-1 }, { key: s-3 }] }

  - name: a click that cannot be masked is a dead letter
    input: { key: s-1, value: { <<: *click, email: 7 } }
    output: { bad-clicks: [{ key: s-1 }], clean-clicks: [] }
