cases:
  - name: a product that overtakes another takes its place
    steps:
      - input:
          value:
            items:
              - { sku: green, category: tea, qty: 5 }
              - { sku: black, category: tea, qty: 3 }
              - { sku: white, category: tea, qty: 2 }
        stores:
          chart:
            tea: { best: [{ sku: green, units: 5 }, { sku: black, units: 3 }] }
      - input: { value: { items: [{ sku: white, category: tea, qty: 4 }] } }
        stores:
          chart:
            tea: { best: [{ sku: white, units: 6 }, { sku: green, units: 5 }] }

  - name: a product that changes its category leaves the old chart
    input:
      - { value: { items: [{ sku: mate, category: tea, qty: 1 }] } }
      - { value: { items: [{ sku: mate, category: herbs, qty: 1 }] } }
    stores:
      chart:
        herbs: { best: [{ sku: mate, units: 2 }] }
