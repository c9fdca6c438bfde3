package httpguard

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strconv"
)

// writer returns x as a ResponseWriter that is a Flusher, a Hijacker or a Pusher
// where the one beneath it is, since handlers choose their course by those.
// Each of the types is one pointer wide, and so needs no allocation.
func (x *exchange) writer() http.ResponseWriter {
	const flushes, hijacks, pushes = 1, 2, 4
	var can int
	if reaches[http.Flusher](x.ResponseWriter) {
		can |= flushes
	}
	if reaches[http.Hijacker](x.ResponseWriter) {
		can |= hijacks
	}
	if _, ok := x.ResponseWriter.(http.Pusher); ok {
		can |= pushes
	}
	return [...]http.ResponseWriter{
		0:                          x,
		flushes:                    flusher{x},
		hijacks:                    hijacker{x},
		pushes:                     pusher{x},
		flushes | hijacks:          flushHijacker{hijacker{x}},
		flushes | pushes:           flushPusher{pusher{x}},
		hijacks | pushes:           hijackPusher{hijacker{x}},
		flushes | hijacks | pushes: flushHijackPusher{hijackPusher{hijacker{x}}},
	}[can]
}

// reaches reports whether an [http.ResponseController] would find a T under w.
// It must then find ours first.
func reaches[T any](w http.ResponseWriter) bool {
	for {
		if _, ok := w.(T); ok {
			return true
		}
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			return false
		}
		w = wrapper.Unwrap()
	}
}

type (
	flusher           struct{ *exchange }
	hijacker          struct{ *exchange }
	pusher            struct{ *exchange }
	flushHijacker     struct{ hijacker }
	flushPusher       struct{ pusher }
	hijackPusher      struct{ hijacker }
	flushHijackPusher struct{ hijackPusher }
)

func (w flusher) Flush()           { _ = w.FlushError() }
func (w flushHijacker) Flush()     { _ = w.FlushError() }
func (w flushPusher) Flush()       { _ = w.FlushError() }
func (w flushHijackPusher) Flush() { _ = w.FlushError() }

func (w pusher) Push(target string, options *http.PushOptions) error {
	return w.ResponseWriter.(http.Pusher).Push(target, options)
}

func (w hijackPusher) Push(target string, options *http.PushOptions) error {
	return pusher(w.hijacker).Push(target, options)
}

func (w hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.release()
	}
	return conn, buffers, err
}

// FlushError ends the permit first, since a slow client can block the flush.
func (x *exchange) FlushError() error {
	if !x.ended && isEventStream(x.Header()) {
		x.release()
	}
	x.settle()
	return http.NewResponseController(x.ResponseWriter).Flush()
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

func (x *exchange) WriteHeader(status int) {
	x.ResponseWriter.WriteHeader(status)
	if status >= http.StatusOK {
		x.wrote(status)
	}
}

func (x *exchange) wrote(status int) {
	if x.status == 0 {
		x.status = status
	}
}

// writing comes before n bytes of the body. It leaves the header alone for a
// short one, since net/http copies a header that anyone has asked for.
func (x *exchange) writing(n int) {
	x.wrote(http.StatusOK)
	if x.written <= shortBody {
		if x.written += min(n, shortBody+1); x.written > shortBody {
			x.settleDownload()
		}
	}
}

// settleDownload ends the permit if the response declares a long body. Such a
// body exists already, and how long it takes is up to the client.
func (x *exchange) settleDownload() {
	if declared := x.Header().Get("Content-Length"); declared != "" {
		if length, _ := strconv.ParseInt(declared, 10, 64); length > shortBody {
			x.settle()
		}
	}
}

func (x *exchange) Write(p []byte) (int, error) {
	x.writing(len(p))
	return x.ResponseWriter.Write(p)
}

func (x *exchange) WriteString(s string) (int, error) {
	x.writing(len(s))
	return io.WriteString(x.ResponseWriter, s)
}

// ReadFrom keeps the server's use of sendfile.
func (x *exchange) ReadFrom(from io.Reader) (n int64, err error) {
	x.settleDownload()
	if to, ok := x.ResponseWriter.(io.ReaderFrom); ok {
		n, err = to.ReadFrom(from)
	} else {
		n, err = io.Copy(x.ResponseWriter, from)
	}
	if n > 0 {
		x.wrote(http.StatusOK)
	}
	return n, err
}

// CloseNotify is deprecated in net/http, but gin asserts it without a check.
func (x *exchange) CloseNotify() <-chan bool {
	if notifier, ok := x.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}
