package main

import (
	"errors"
	"math"

	"weir"
)

// The plugin's `settings` in pipeline.yaml.
var settings struct {
	MinAmount uint64 `json:"min_amount"`
}

type Order struct {
	// Whole cents, since fractions are inexact. Without the pointer, a missing amount would be 0.
	Amount *uint64 `json:"amount"`
}

type Total struct {
	Orders uint64 `json:"orders"`
	Amount uint64 `json:"amount"`
}

var errNoAmount = errors.New("the order has no amount")

func isLarge(_ *weir.Context, order Order) (bool, error) {
	if order.Amount == nil {
		return false, errNoAmount
	}
	return *order.Amount >= settings.MinAmount, nil
}

func addOrder(_ *weir.Context, total *Total, order Order) error {
	if order.Amount == nil {
		return errNoAmount
	}
	// Go's integers wrap around in silence.
	if *order.Amount > math.MaxUint64-total.Amount {
		return errors.New("the total would overflow")
	}
	total.Orders++
	total.Amount += *order.Amount
	return nil
}

func init() {
	weir.Settings(&settings)
	weir.Filter("is_large", isLarge)
	weir.Aggregate("total", weir.Aggregator[Total, Order]{Add: addOrder})
}

// weir calls the functions above, and never this.
func main() {}
