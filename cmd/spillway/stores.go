package main

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/spillway-go/spillway/limiter"
	"github.com/spillway-go/spillway/limiter/etcdlimit"
	"github.com/spillway-go/spillway/limiter/redislimit"
)

// No error in this file quotes an address, or wraps one that might: it could hold
// a password.

// clients holds those of the stores that were given.
type clients struct {
	redis redis.UniversalClient
	etcd  *clientv3.Client
}

// connect waits for neither store.
func connect(redisURL, etcdURLs string) (c clients, err error) {
	if redisURL != "" {
		c.redis, err = newRedis(redisURL)
	}
	if etcdURLs != "" && err == nil {
		c.etcd, err = newEtcd(etcdURLs)
	}
	if err != nil {
		c.close()
	}
	return c, err
}

func (c clients) stores() map[string]limiter.Store {
	stores := map[string]limiter.Store{}
	if c.redis != nil {
		stores["redis"] = redislimit.NewStore(c.redis, redislimit.Options{})
	}
	if c.etcd != nil {
		stores["etcd"] = etcdlimit.NewStore(c.etcd, etcdlimit.Options{})
	}
	return stores
}

func (c clients) close() {
	if c.redis != nil {
		c.redis.Close()
	}
	if c.etcd != nil {
		c.etcd.Close()
	}
}

// offlineStores returns stores that judge a quota as the real ones do, on clients
// that are closed and cannot dial.
func offlineStores() (map[string]limiter.Store, error) {
	etcd, err := clientv3.New(clientv3.Config{
		Endpoints: []string{"127.0.0.1:0"}, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			return nil, net.ErrClosed
		})},
	})
	if err != nil {
		return nil, err
	}
	c := clients{etcd: etcd, redis: redis.NewClient(&redis.Options{
		Dialer: func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed },
	})}
	c.close()
	return c.stores(), nil
}

// parseAddress reads a URL whose scheme may be left out. It is not ok if a
// password's own "/", "?" or "#" would make the host out of its first part.
func parseAddress(text, scheme string) (u *url.URL, ok bool) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = scheme + "://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.Contains(u.EscapedPath()+u.RawQuery, "@") || strings.Contains(text, "#") {
		return nil, false
	}
	return u, true
}

const escapeAdvice = "; percent-encode punctuation in a password"

func newRedis(text string) (redis.UniversalClient, error) {
	if u, ok := parseAddress(text, "redis"); ok {
		var mode string
		u.Scheme, mode, _ = strings.Cut(u.Scheme, "+")
		switch mode {
		case "":
			if options, err := redis.ParseURL(u.String()); err == nil {
				return redis.NewClient(options), nil
			}
		case "cluster":
			if options, err := redis.ParseClusterURL(u.String()); err == nil {
				return redis.NewClusterClient(options), nil
			}
		case "sentinel":
			if options, err := redis.ParseFailoverURL(u.String()); err == nil && options.MasterName != "" {
				return redis.NewFailoverClient(options), nil
			}
		}
	}
	return nil, usagef("--redis: want redis://[USER:PASSWORD@]HOST:PORT[/DB], " +
		"redis+cluster://HOST:PORT?addr=HOST:PORT or redis+sentinel://HOST:PORT?master_name=NAME" + escapeAdvice)
}

func newEtcd(list string) (*clientv3.Client, error) {
	config := clientv3.Config{Logger: zap.NewNop()}
	// A password's own comma would make an endpoint out of its first part.
	if at, comma := strings.LastIndex(list, "@"), strings.Index(list, ","); comma >= 0 && comma < at {
		return nil, usagef("--etcd: give the user and password in the first URL only" + escapeAdvice)
	}
	for text := range strings.SplitSeq(list, ",") {
		u, ok := parseAddress(text, "http")
		if !ok || u.Scheme != "http" && u.Scheme != "https" || u.Port() == "" || len(u.Path) > 1 || u.RawQuery != "" {
			return nil, usagef("--etcd: want http[s]://[USER:PASSWORD@]HOST:PORT, or several joined by commas" + escapeAdvice)
		}
		if u.User != nil {
			config.Username = u.User.Username()
			config.Password, _ = u.User.Password()
		}
		config.Endpoints = append(config.Endpoints, u.Scheme+"://"+u.Host)
	}
	// New signs in, and fails if etcd is down. Told that no token is needed, the
	// client starts without one, and signs in when etcd first asks for it.
	var started atomic.Bool
	defer started.Store(true)
	config.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
			if !started.Load() {
				return rpctypes.ErrGRPCAuthNotEnabled
			}
			return invoke(ctx, method, req, reply, cc, options...)
		})}
	client, err := clientv3.New(config)
	if err != nil {
		return nil, errors.New("--etcd: the client does not accept these endpoints")
	}
	return client, nil
}
