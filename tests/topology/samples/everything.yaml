version: 1
defaults: {scheme: 2+1, stripe_size: 1MiB}
replication_factor: 2
storage_classes: {GLACIER: cold}
tiers:
  standard:
  cold:
    scheme: 1+1
    inline_max: 0
    pg_size_max: 64GB
    extent_size: 1.5GiB
    spare_extents: 2
    refill_after_s: 0.5
    write_tolerance: 0
instances:
  - name: default_1_1
    failure_domain: {rack: 01, host: no}
    disks:
      - &disk {name: sda, subdomain: a, size: 8TiB}
      - {<<: *disk, name: sdb, subdomain: b, used: 1TiB, state: draining}
      - {name: sdc, size: 1.92TB, tier: cold}
  - name: spare
    replicaset: default_2
    state: offline
    failure_domain:
      rack: 1e3
      host: Zürich 2
    disks: [*disk]
  - {name: gone, state: expelled}
