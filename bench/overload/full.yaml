# The rules of the guard spillway-full. No storm reaches these quotas, so each
# request pays for them and none is refused by them.
version: 1
guards:
  api: &generous
    quotas:
      - {name: per-address, key: address, rate: 100000/s}
      - {name: overall, rate: 200000/s}
  bystander: *generous
