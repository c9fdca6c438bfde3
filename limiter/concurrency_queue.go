package limiter

import (
	"math/bits"
	"time"
)

// slotPriorities is the number of priorities: one for each bit of slotQueue.occupied.
const slotPriorities = 16

// slotWaiter is one caller waiting for a slot.
type slotWaiter struct {
	older, newer *slotWaiter // neighbours of the same priority
	priority     int
	arrived      time.Duration // since the limiter's origin
	queued       bool

	verdict error         // set before woken is signalled
	woken   chan struct{} // capacity 1; signalled exactly once for each wait
}

// slotQueue keeps a list for each priority, in order of arrival. No operation
// depends on the number of waiters, and none allocates.
type slotQueue struct {
	lists [slotPriorities]struct {
		oldest, newest *slotWaiter
		size           int
	}
	occupied uint16 // bit p is set while lists[p] is not empty
	size     int
}

func (q *slotQueue) push(w *slotWaiter) {
	list := &q.lists[w.priority]
	w.older, w.queued = list.newest, true
	if list.newest != nil {
		list.newest.newer = w
	} else {
		list.oldest = w
	}
	list.newest = w
	q.occupied |= 1 << w.priority
	list.size++
	q.size++
}

func (q *slotQueue) remove(w *slotWaiter) {
	list := &q.lists[w.priority]
	if w.older != nil {
		w.older.newer = w.newer
	} else {
		list.oldest = w.newer
	}
	if w.newer != nil {
		w.newer.older = w.older
	} else {
		list.newest = w.older
	}
	if list.oldest == nil {
		q.occupied &^= 1 << w.priority
	}
	w.older, w.newer, w.queued = nil, nil, false
	list.size--
	q.size--
}

// next returns the waiter to serve first. The queue must not be empty.
func (q *slotQueue) next(newestFirst bool) *slotWaiter {
	list := &q.lists[bits.Len16(q.occupied)-1]
	if newestFirst {
		return list.newest
	}
	return list.oldest
}

// ahead returns how many waiters would be served before a newcomer.
func (q *slotQueue) ahead(priority int, newestFirst bool) (n int) {
	if newestFirst {
		priority++
	}
	for rest := q.occupied >> priority << priority; rest != 0; rest &= rest - 1 {
		n += q.lists[bits.TrailingZeros16(rest)].size
	}
	return n
}

// weakest returns the waiter to give up first. The queue must not be empty.
func (q *slotQueue) weakest() *slotWaiter {
	return q.lists[bits.TrailingZeros16(q.occupied)].oldest
}

// oldest returns the waiter that came first, or nil.
func (q *slotQueue) oldest() *slotWaiter {
	var first *slotWaiter
	for rest := q.occupied; rest != 0; rest &= rest - 1 {
		if w := q.lists[bits.TrailingZeros16(rest)].oldest; first == nil || w.arrived < first.arrived {
			first = w
		}
	}
	return first
}
