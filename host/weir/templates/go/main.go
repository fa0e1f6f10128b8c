package main

import "weir"

// The plugin's `settings` in pipeline.yaml.
var settings struct {
	MinAmount int64 `json:"min_amount"`
}

type Order struct {
	Amount int64 `json:"amount"`
}

type Total struct {
	Orders int64 `json:"orders"`
	Amount int64 `json:"amount"`
}

func isLarge(_ *weir.Context, order Order) (bool, error) {
	return order.Amount >= settings.MinAmount, nil
}

func addOrder(_ *weir.Context, total *Total, order Order) error {
	total.Orders++
	total.Amount += order.Amount
	return nil
}

func init() {
	weir.Settings(&settings)
	weir.Filter("is_large", isLarge)
	weir.Aggregate("total", weir.Aggregator[Total, Order]{Add: addOrder})
}

// weir calls the functions above, and never this.
func main() {}
