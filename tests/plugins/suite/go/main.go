// The plugin that tests/languages runs. Its siblings are the same in the other languages.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"weir"
)

type context = *weir.Context

var settings struct {
	Minimum int64 `json:"minimum"`
}

type order struct {
	ID       string   `json:"id"`
	Customer string   `json:"customer"`
	Amount   int64    `json:"amount"`
	Currency string   `json:"currency"`
	Status   string   `json:"status"`
	Tags     []string `json:"tags"`
	PlacedAt int64    `json:"placed_at"`
	Note     string   `json:"note"`
}

type tally struct {
	Sum   int64 `json:"sum"`
	Count int64 `json:"count"`
}

// renamed is a tally after a careless rename.
type renamed struct {
	Total int64 `json:"total"`
	Count int64 `json:"count"`
}

func descend(depth int) int {
	if depth < 0 {
		return 0
	}
	return descend(depth+1) + 1
}

var (
	hoard    [][]byte
	progress int
)

// act does the harm that action names, if any. The tests find lines by their `fault:` comments.
func act(action string) error {
	switch action {
	case "error":
		return errors.New("asked to fail") // fault: error
	case "panic":
		panic("asked to panic") // fault: panic
	case "spin":
		for progress >= 0 {
			progress++
		}
	case "grow":
		for {
			hoard = append(hoard, make([]byte, 1<<20))
		}
	case "recurse":
		progress = descend(0)
	case "open":
		_, err := os.ReadFile("/data/rates.csv")
		return err
	}
	return nil
}

func text(bytes []byte) any {
	if bytes == nil {
		return nil
	}
	return strings.ToValidUTF8(string(bytes), "\uFFFD")
}

func surroundings(c context, _ any) (any, error) {
	all := struct {
		Node      string  `json:"node"`
		Key       *string `json:"key"`
		Timestamp int64   `json:"timestamp"`
		Headers   []any   `json:"headers"`
		Trace     any     `json:"trace"`
		Window    []int64 `json:"window"`
		Position  []any   `json:"position"`
	}{Node: c.Node(), Key: weir.Key[*string](c), Timestamp: c.Timestamp(), Headers: []any{}, Trace: text(c.Header("trace"))}
	for _, header := range c.Headers() {
		all.Headers = append(all.Headers, []any{header.Name, text(header.Value)})
	}
	if window, ok := c.Window(); ok {
		all.Window = []int64{window.Start, window.End}
	}
	if at, ok := c.Position(); ok {
		all.Position = []any{at.Topic, at.Partition, at.Offset}
	}
	return all, nil
}

func registerValueMappers() {
	weir.MapValues("edit", func(_ context, o order) (order, error) {
		o.Amount, o.Status = 2*o.Amount, "checked"
		return o, nil
	})
	weir.MapValues("wrap", func(_ context, value *any) ([]*any, error) { return []*any{value}, nil })
	weir.MapValues("successor", func(_ context, number int64) (*int64, error) {
		if number == 0 {
			return nil, nil
		}
		return new(number + 1), nil
	})
	weir.MapValues("shout", func(_ context, text string) (string, error) { return strings.ToUpper(text), nil })
	weir.MapValues("reverse", func(_ context, bytes []byte) ([]byte, error) {
		slices.Reverse(bytes)
		return bytes, nil
	})
	weir.MapValues("major", func(_ context, text string) (uint64, error) {
		version, err := semver.StrictNewVersion(text)
		if err != nil {
			return 0, err
		}
		return version.Major(), nil
	})
	weir.MapValues("local_time", func(c context, name string) (string, error) {
		zone, err := time.LoadLocation(name)
		if err != nil {
			return "", err
		}
		return time.UnixMilli(c.Timestamp()).In(zone).Format("2006-01-02 15:04"), nil
	})
	weir.MapValues("surroundings", surroundings)
	weir.MapValues("announce", func(_ context, number uint32) (uint32, error) {
		fmt.Println("printed", number)
		weir.Warnf("logged %d", number)
		weir.Count("seen", 1)
		weir.Gauge("latest", float64(number))
		weir.Observe("sizes", float64(number))
		return number, nil
	})
	weir.MapValues("misbehave", func(_ context, action string) (string, error) { return action, act(action) })
}

func registerOtherStateless() {
	weir.Filter("at_least", func(_ context, number int64) (bool, error) { return number >= settings.Minimum, nil })
	weir.Map("swap", func(c context, value string) (weir.Record, error) {
		record := weir.Value(weir.Key[string](c)).WithKey(value).At(c.Timestamp() + 1)
		return record.WithoutHeader("secret").WithHeader("by", []byte("swap")), nil
	})
	weir.FlatMap("spread", func(_ context, numbers []int64) (records []weir.Record, _ error) {
		for _, number := range numbers {
			records = append(records, weir.Value(number))
		}
		return records, nil
	})
	weir.Branch("sign", func(_ context, number int64) (string, error) {
		return []string{"negative", "", "positive"}[1+max(-1, min(1, number))], nil
	})
	weir.KeyBy("parity", func(_ context, number int64) (*string, error) {
		if number < 0 {
			return nil, nil
		}
		return &[]string{"even", "odd"}[number%2], nil
	})
	weir.Timestamp("seconds", func(_ context, number int64) (int64, error) { return number * 1000, nil })
	weir.Partitioner("by_length", func(key string, partitions int) (int, error) { return len(key) % partitions, nil })
	weir.Joiner("append", func(_ context, left []int64, right int64) ([]int64, error) { return append(left, right), nil })
	weir.Joiner("either", func(_ context, left, right *int64) ([]*int64, error) { return []*int64{left, right}, nil })
}

func registerAggregators() {
	weir.Reduce("concatenate", weir.Reducer[string]{
		Add: func(_ context, text, more string) (string, error) { return text + more, nil },
	})
	weir.Aggregate("old_tally", weir.Aggregator[[2]int64, int64]{
		Add: func(_ context, pair *[2]int64, number int64) error {
			*pair = [2]int64{pair[0] + number, pair[1] + 1}
			return nil
		},
	})
	weir.Aggregate("tally", weir.Aggregator[tally, int64]{
		Version: 1,
		Initial: func() tally { return tally{} },
		Add: func(_ context, t *tally, number int64) error {
			if *t = (tally{t.Sum + number, t.Count + 1}); number == 13 {
				return act("error")
			}
			return nil
		},
		Subtract: func(_ context, t *tally, number int64) error {
			if *t = (tally{t.Sum - number, t.Count - 1}); t.Count == 0 {
				return weir.ErrDelete
			}
			return nil
		},
		Merge: func(_ context, t *tally, other tally) error {
			*t = tally{t.Sum + other.Sum, t.Count + other.Count}
			return nil
		},
		Finish: func(_ context, t tally) (any, error) { return fmt.Sprintf("%d/%d", t.Sum, t.Count), nil },
		Migrate: func(_ uint32, stored []byte) (tally, error) {
			var pair [2]int64
			err := json.Unmarshal(stored, &pair)
			return tally{pair[0], pair[1]}, err
		},
	})
	weir.Aggregate("renamed_tally", weir.Aggregator[renamed, int64]{
		Version: 1,
		Add: func(_ context, t *renamed, number int64) error {
			*t = renamed{t.Total + number, t.Count + 1}
			return nil
		},
	})
	weir.Aggregate("trail", weir.Aggregator[[]any, *any]{
		Add: func(c context, seen *[]any, value *any) error {
			if value == nil {
				return weir.ErrDelete
			}
			var start *int64
			if window, ok := c.Window(); ok {
				start = &window.Start
			}
			*seen = append(*seen, []any{weir.Key[string](c), weir.GroupKey[string](c), start})
			return nil
		},
		Subtract: func(_ context, seen *[]any, _ *any) error {
			*seen = (*seen)[1:]
			return nil
		},
	})
}

func init() {
	weir.Settings(&settings)
	registerValueMappers()
	registerOtherStateless()
	registerAggregators()
	registerProcessors()
}

func main() {}
