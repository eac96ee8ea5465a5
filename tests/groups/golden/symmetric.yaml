version: 1
tiers:
  standard: {scheme: 4+2}
instances:
  - name: default_1_1
    failure_domain: {host: n0, rack: r0}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_2_1
    failure_domain: {host: n0, rack: r0}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_3_1
    failure_domain: {host: n1, rack: r0}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_4_1
    failure_domain: {host: n1, rack: r0}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_5_1
    failure_domain: {host: n2, rack: r0}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_6_1
    failure_domain: {host: n2, rack: r0}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_7_1
    failure_domain: {host: n3, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_8_1
    failure_domain: {host: n3, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_9_1
    failure_domain: {host: n4, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_10_1
    failure_domain: {host: n4, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_11_1
    failure_domain: {host: n5, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_12_1
    failure_domain: {host: n5, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_13_1
    failure_domain: {host: n6, rack: r2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_14_1
    failure_domain: {host: n6, rack: r2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_15_1
    failure_domain: {host: n7, rack: r2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_16_1
    failure_domain: {host: n7, rack: r2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_17_1
    failure_domain: {host: n8, rack: r2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_18_1
    failure_domain: {host: n8, rack: r2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
