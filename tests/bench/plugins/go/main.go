// The twins of two functions in tests/plugins/bench.
package main

import "weir"

type bid struct {
	Auction  uint64 `json:"auction"`
	Bidder   uint64 `json:"bidder"`
	Price    uint64 `json:"price"`
	Channel  string `json:"channel"`
	URL      string `json:"url"`
	DateTime int64  `json:"date_time"`
	Extra    string `json:"extra"`
}

type summary struct {
	Bids    uint64 `json:"bids"`
	Total   uint64 `json:"total"`
	Highest uint64 `json:"highest"`
	Leader  uint64 `json:"leader"`
}

func toEuros(_ *weir.Context, b bid) (bid, error) {
	b.Price = b.Price * 908 / 1000
	return b, nil
}

func addBid(c *weir.Context, s *summary, b bid) error {
	return merge(c, s, summary{Bids: 1, Total: b.Price, Highest: b.Price, Leader: b.Bidder})
}

func merge(_ *weir.Context, s *summary, later summary) error {
	s.Bids += later.Bids
	s.Total += later.Total
	if later.Highest > s.Highest {
		s.Highest, s.Leader = later.Highest, later.Leader
	}
	return nil
}

func init() {
	weir.MapValues("to_euros", toEuros)
	weir.Aggregate("summarize", weir.Aggregator[summary, bid]{Add: addBid, Merge: merge})
}

func main() {}
