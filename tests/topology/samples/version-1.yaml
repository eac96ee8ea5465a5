version: 1
replication_factor: 2
storage_classes: {GLACIER: cold}
tiers:
  cold: {scheme: 1+1, inline_max: 0, stripe_size: 1MiB, pg_size_max: 64GB, extent_size: 1.5GiB, spare_extents: 2, refill_after_s: 0.5, write_tolerance: 0}
  standard: {scheme: 2+1, stripe_size: 1MiB}
instances:
  - name: default_1_1
    failure_domain: {host: "no", rack: "01"}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB, used: 1TiB, state: draining}
      - {name: sdc, size: 1.92TB, tier: cold}
  - name: spare
    replicaset: default_2
    failure_domain: {host: "Zürich 2", rack: "1e3"}
    state: offline
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
  - name: gone
    state: expelled
    disks: []
