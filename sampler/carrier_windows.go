package sampler

func newCarrier() (carrier, error) { return newSocketCarrier() }
