package limiter

// TokenBucket admits bursts up to a set size and refills at a steady rate. It is
// the limiter to choose unless another's property is needed.
//
// It is exact at every rate: any span of time admits at most burst + rate × span,
// and no fraction of a token is lost. It is safe for concurrent use. Allow and
// Take use no lock unless somebody is waiting, or the settings are extreme: with
// Count/Per in lowest terms, a Count above 2³¹ or burst × Per above 292 years.
type TokenBucket struct{ laneBucket }

// NewTokenBucket returns a full bucket of burst tokens. A burst of zero means the
// rate's Count, and follows it through SetRate.
func NewTokenBucket(r Rate, burst int) (*TokenBucket, error) {
	l := new(TokenBucket)
	if err := l.init(l, l, tokenPolicy, settings{rate: r, burst: burst, byCount: burst == 0}); err != nil {
		return nil, err
	}
	return l, nil
}

// SetBurst changes the bucket's size; zero means the rate's Count. What was spent
// stays spent, down to an empty bucket.
func (l *TokenBucket) SetBurst(n int) error {
	return l.change(func(set *settings) { set.setBurst(n) })
}
