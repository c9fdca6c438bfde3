package control

import (
	"container/heap"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/spillway-go/spillway/sampler"
)

// giveUp is how many seconds a simulated caller waits.
const giveUp = 1.0

// world is a service and its traffic, in virtual seconds. It runs calm, then
// storm, then calm again.
type world struct {
	name         string
	calm, storm  float64 // arrivals a second
	wait         float64 // mean seconds of work
	stormWait    float64 // replaces wait in the storm
	sigma        float64
	pool, thrash int
	deaf         bool    // the pool works on for callers who have left
	lateStart    float64 // the law is switched on at this time
	clump        int
	cold         bool                                      // no calm before the storm
	length       float64                                   // of the storm; default 20
	patience     float64                                   // replaces giveUp
	load         func(progress float64) float64            // arrivals a second in the storm, if not constant
	work         func(*rand.Rand, float64) (float64, bool) // seconds of work at a progress, and whether it needs the pool
	fail         func(r *rand.Rand, now float64) bool      // answers "overloaded" at once
	signals      func(now, admitted float64, s *Sample)
	capacity     float64 // in the storm, if not pool or thrash over the wait
	targets      Targets
	lateTick     float64 // when one tick comes 300 ms late
	unprotected  bool
	trace        func(now float64, s Sample, d Decision, l *Law)
}

// score is what the callers saw. Shares are in percent and times in seconds.
type score struct {
	goodput, served, after float64 // of capacity, of offered, and of offered from 1 s after
	p99, settled           float64
	refused, failed        float64 // of offered in the whole run, and of admitted in the storm
}

func (s score) String() string {
	return fmt.Sprintf("goodput %5.1f served %6.2f after %6.2f refused %6.2f failed %4.1f p99 %4.0f settled %4.0f",
		s.goodput, s.served, s.after, s.refused, s.failed, 1000*s.p99, 1000*s.settled)
}

type job struct {
	born, entered, work float64
	gone                bool
	pooled              bool
}

type event struct {
	at  float64
	job *job
}

type agenda []event

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].at < a[j].at }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(e any)        { *a = append(*a, e.(event)) }
func (a *agenda) Pop() any {
	e := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return e
}

// simulation is one guard, modelled plainly, in front of a world.
type simulation struct {
	world
	rand             *rand.Rand
	now, begin, end  float64
	finishing        agenda
	queue, poolQueue []*job
	listening        []*job // at a deaf pool
	inFlight, inPool int
	recent           []float64 // times of the latest admissions by the threshold

	law      Law
	decision Decision
	sample   Sample
	traffic  sampler.Totals

	offered, timely    [3]float64 // in the storm, from 1 s after it, and otherwise
	refusals           float64
	admitted, failures float64
	latencies, settled []float64
}

func (w world) run(seed uint64) score {
	s := &simulation{world: w, rand: rand.New(rand.NewPCG(seed, 1)), begin: 5}
	if w.cold {
		s.begin = 0
	}
	if s.length == 0 {
		s.length = 20
	}
	if s.patience == 0 {
		s.patience = giveUp
	}
	s.end = s.begin + s.length
	s.decision = s.law.Decide(w.targets)
	arrival, tick := 0.0, Tick.Seconds()*s.rand.Float64()+0.001
	for last := 0.0; s.now < s.end+5+s.patience; {
		switch {
		case len(s.finishing) > 0 && s.finishing[0].at < min(arrival, tick):
			e := heap.Pop(&s.finishing).(event)
			s.now = e.at
			s.finish(e.job)
		case arrival < tick:
			s.now = arrival
			for range max(s.clump, 1) {
				s.arrive()
			}
			if arrival += s.rand.ExpFloat64() * float64(max(s.clump, 1)) / s.rate(); arrival > s.end+5 {
				arrival = math.Inf(1)
			}
		default:
			s.now = tick
			s.tick(tick - last)
			last, tick = tick, tick+Tick.Seconds()+s.rand.Float64()/1000
			if last < s.lateTick && tick >= s.lateTick {
				tick += 0.3
			}
		}
	}
	return s.score()
}

func (s *simulation) inStorm(at float64) bool { return at >= s.begin && at < s.end }
func (s *simulation) progress() float64       { return min(max((s.now-s.begin)/s.length, 0), 1) }

func (s *simulation) rate() float64 {
	switch {
	case !s.inStorm(s.now):
		return s.calm
	case s.load != nil:
		return s.load(s.progress())
	}
	return s.storm
}

func (s *simulation) period(at float64) int {
	switch {
	case s.inStorm(at):
		return 0
	case at >= s.end+1:
		return 1
	}
	return 2
}

func (s *simulation) arrive() {
	s.offered[s.period(s.now)]++
	if s.throttled() {
		s.sample.Throttled++
		s.refusals++
		return
	}
	j := &job{born: s.now, work: s.wait, pooled: s.pool > 0}
	if s.stormWait > 0 && s.inStorm(s.now) {
		j.work = s.stormWait
	}
	if s.work != nil {
		j.work, j.pooled = s.work(s.rand, s.progress())
	}
	j.work *= math.Exp(s.sigma*s.rand.NormFloat64() - s.sigma*s.sigma/2)
	s.queue = append(s.queue, j)
	s.serveQueue()
}

// throttled is a sliding log of the size that a guard's throttle has.
func (s *simulation) throttled() bool {
	rate := s.decision.Threshold
	if math.IsInf(rate, 1) {
		return false
	}
	count := float64(s.decision.Burst)
	if rate == s.targets.Rate {
		count = rate
	}
	for len(s.recent) > 0 && s.recent[0] < s.now-count/rate {
		s.recent = s.recent[1:]
	}
	if float64(len(s.recent)) >= count {
		return true
	}
	s.recent = append(s.recent, s.now)
	return false
}

func (s *simulation) serveQueue() {
	d := s.decision
	limited := d.Limit > 0
	for len(s.queue) > 0 {
		switch waited := s.now - s.queue[0].born; {
		case waited > s.patience || limited && waited > d.Queue.MaxWait.Seconds():
		case !limited || s.inFlight < d.Limit:
			i := 0
			if limited && d.Queue.NewestFirst {
				i = len(s.queue) - 1
			}
			j := s.queue[i]
			if i == 0 {
				s.queue = s.queue[1:]
			} else {
				s.queue = s.queue[:i]
			}
			s.enter(j)
			continue
		case len(s.queue) <= d.Queue.Size:
			return
		}
		s.queue = s.queue[1:]
		s.sample.Shed++
		s.refusals++
	}
}

func (s *simulation) enter(j *job) {
	j.entered = s.now
	s.traffic.Admitted[0]++
	failed := s.fail != nil && s.fail(s.rand, s.now)
	if s.inStorm(s.now) {
		s.admitted++
	}
	if failed {
		s.traffic.Ended[sampler.Overload]++
		if s.inStorm(s.now) {
			s.failures++
		}
		return
	}
	s.inFlight++
	switch {
	case j.pooled:
		s.poolQueue = append(s.poolQueue, j)
		if s.deaf {
			s.listening = append(s.listening, j)
		}
		s.servePool()
	case s.thrash > 0:
		k := max(float64(s.inFlight)/float64(s.thrash), 1)
		heap.Push(&s.finishing, event{min(s.now+j.work*k*(1+(k-1)/8), j.born+s.patience+1e-6), j})
	default:
		heap.Push(&s.finishing, event{s.now + j.work, j})
	}
}

func (s *simulation) servePool() {
	for len(s.poolQueue) > 0 && s.inPool < s.pool {
		j := s.poolQueue[0]
		s.poolQueue = s.poolQueue[1:]
		if s.now-j.born > s.patience && !s.deaf {
			s.leave(j)
			continue
		}
		s.inPool++
		heap.Push(&s.finishing, event{s.now + j.work, j})
	}
}

func (s *simulation) finish(j *job) {
	s.leave(j)
	if j.pooled {
		s.inPool--
		s.servePool()
	}
	s.serveQueue()
}

func (s *simulation) leave(j *job) {
	if j.gone {
		return
	}
	j.gone = true
	s.inFlight--
	latency := s.now - j.born
	if latency > s.patience {
		if s.now-j.entered >= 0.5 {
			s.traffic.Ended[sampler.Abandoned]++
		} else {
			s.traffic.Ended[sampler.NoVerdict]++
		}
		return
	}
	s.traffic.Ended[sampler.Success]++
	s.traffic.Latency.Observe(duration(s.now - j.entered))
	s.timely[s.period(j.born)]++
	if s.inStorm(j.born) {
		s.latencies = append(s.latencies, latency)
		if j.born > s.begin+s.length/2 {
			s.settled = append(s.settled, latency)
		}
	}
}

func (s *simulation) tick(seconds float64) {
	s.listening = slices.DeleteFunc(s.listening, func(j *job) bool {
		if s.now-j.born > s.patience {
			s.leave(j)
		}
		return j.gone
	})
	s.serveQueue()
	sample := s.sample
	sample.Elapsed, sample.Traffic, sample.Cores, sample.CPU = duration(seconds), &s.traffic, 2, 0.1
	sample.InFlight, sample.Queued = s.inFlight, len(s.queue)
	if len(s.queue) > 0 {
		sample.OldestWait = duration(s.now - s.queue[0].born)
	}
	if s.signals != nil {
		s.signals(s.now, float64(s.traffic.Begun())/seconds, &sample)
	}
	if !s.unprotected && s.now >= s.lateStart {
		s.decision = s.law.Step(s.targets, sample)
	}
	if s.trace != nil {
		s.trace(s.now, sample, s.decision, &s.law)
	}
	s.sample, s.traffic = Sample{}, sampler.Totals{}
	s.serveQueue()
}

func (s *simulation) score() score {
	capacity := s.capacity
	if capacity == 0 {
		capacity = float64(s.pool+s.thrash) / max(s.wait, s.stormWait)
	}
	return score{
		goodput: 100 * s.timely[0] / s.length / max(capacity, 1e-9),
		served:  100 * s.timely[0] / s.offered[0],
		after:   100 * s.timely[1] / s.offered[1],
		refused: 100 * s.refusals / (s.offered[0] + s.offered[1] + s.offered[2]),
		failed:  100 * s.failures / s.admitted,
		p99:     quantile(s.latencies, 0.99),
		settled: quantile(s.settled, 0.99),
	}
}

func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.Inf(1)
	}
	slices.Sort(values)
	return values[int(q*float64(len(values)-1))]
}
