# Twelve hosts in three racks. The sizes are small enough for a temporary folder.
tiers:
  standard: {scheme: 4+2, stripe_size: 1MiB, extent_size: 1MiB, pg_size_max: 64MiB}
instances:
  - name: default_1_1
    failure_domain: {rack: r1, host: n1}
    disks: [{name: sda, subdomain: a, size: 1GiB}, {name: sdb, subdomain: b, size: 1GiB}]
  - name: default_2_1
    failure_domain: {rack: r1, host: n2}
    disks: [{name: sda, subdomain: a, size: 1GiB}, {name: sdb, subdomain: b, size: 1GiB}]
  - name: default_3_1
    failure_domain: {rack: r1, host: n3}
    disks: [{name: sda, subdomain: a, size: 1GiB}, {name: sdb, subdomain: b, size: 1GiB}]
  - name: default_4_1
    failure_domain: {rack: r1, host: n4}
    disks: [{name: sda, subdomain: a, size: 1GiB}, {name: sdb, subdomain: b, size: 1GiB}]
  - name: default_5_1
    failure_domain: {rack: r2, host: n5}
    disks: [{name: sda, subdomain: a, size: 1GiB}, {name: sdb, subdomain: b, size: 1GiB}]
  - name: default_6_1
    failure_domain: {rack: r2, host: n6}
    disks: [{name: sda, subdomain: a, size: 1GiB}, {name: sdb, subdomain: b, size: 1GiB}]
  - name: default_7_1
    failure_domain: {rack: r2, host: n7}
    disks: [{name: sda, subdomain: a, size: 1GiB}, {name: sdb, subdomain: b, size: 1GiB}]
  - name: default_8_1
    failure_domain: {rack: r2, host: n8}
    disks: [{name: sda, subdomain: a, size: 1GiB}, {name: sdb, subdomain: b, size: 1GiB}]
  - name: default_9_1
    failure_domain: {rack: r3, host: n9}
    disks: [{name: sda, subdomain: a, size: 1GiB}, {name: sdb, subdomain: b, size: 1GiB}]
  - name: default_10_1
    failure_domain: {rack: r3, host: n10}
    disks: [{name: sda, subdomain: a, size: 1GiB}, {name: sdb, subdomain: b, size: 1GiB}]
  - name: default_11_1
    failure_domain: {rack: r3, host: n11}
    disks: [{name: sda, subdomain: a, size: 1GiB}, {name: sdb, subdomain: b, size: 1GiB}]
  - name: default_12_1
    failure_domain: {rack: r3, host: n12}
    disks: [{name: sda, subdomain: a, size: 1GiB}, {name: sdb, subdomain: b, size: 1GiB}]
