package rules_test

import (
	"fmt"
	"log"

	"github.com/spillway-go/spillway/adaptive"
	"github.com/spillway-go/spillway/adaptive/rules"
)

func ExampleWatch() {
	rt, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close()
	watcher, err := rules.Watch(rt, "../../examples/rules.yaml", rules.WatchConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer watcher.Close()

	fmt.Println(rt.Config().Guards["proxy"].Rate)
	// Output: 5000/s
}

func ExampleParse() {
	_, err := rules.Parse("rules.yaml", []byte(`version: 1
guards:
  api:
    rtae: 5000/s
    latency_objective: 250
`), adaptive.Config{})
	fmt.Println(err)
	// Output:
	// rules.yaml:4:5: guards.api.rtae: unknown key: did you mean "rate"?
	// rules.yaml:5:5: guards.api.latency_objective: want a duration with its unit, such as 250ms or 5s, found "250"
}

func ExampleFormat() {
	text, err := rules.Format(adaptive.Config{Guards: map[string]adaptive.Policy{
		"api": {CPUCeiling: 0.8, MaxWait: adaptive.Off},
	}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", text)
	// Output:
	// version: 1
	// guards:
	//   api:
	//     cpu_ceiling: 0.8
	//     max_wait: off
}
