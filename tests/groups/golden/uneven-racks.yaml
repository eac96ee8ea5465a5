version: 1
tiers:
  standard: {scheme: 3+2}
instances:
  - name: default_1_1
    failure_domain: {host: n0, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
  - name: default_2_1
    failure_domain: {host: n1, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
  - name: default_3_1
    failure_domain: {host: n2, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_4_1
    failure_domain: {host: n3, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_5_1
    failure_domain: {host: n4, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
  - name: default_6_1
    failure_domain: {host: n4, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
  - name: default_7_1
    failure_domain: {host: n6, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
  - name: default_8_1
    failure_domain: {host: n7, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_9_1
    failure_domain: {host: n8, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_10_1
    failure_domain: {host: n9, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
  - name: default_11_1
    failure_domain: {host: n10, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
  - name: default_12_1
    failure_domain: {host: n10, rack: r1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
  - name: default_13_1
    failure_domain: {host: n12, rack: r2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_14_1
    failure_domain: {host: n13, rack: r2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_15_1
    failure_domain: {host: n14, rack: r2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
  - name: default_16_1
    failure_domain: {host: n15, rack: r2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
  - name: default_17_1
    failure_domain: {host: n16, rack: r2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
  - name: default_18_1
    failure_domain: {host: n16, rack: r2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_19_1
    failure_domain: {host: n18, rack: r3}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_20_1
    failure_domain: {host: n19, rack: r3}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
  - name: default_21_1
    failure_domain: {host: n20, rack: r3}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
  - name: default_22_1
    failure_domain: {host: n21, rack: r4}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
  - name: default_23_1
    failure_domain: {host: n22, rack: r4}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_24_1
    failure_domain: {host: n22, rack: r5}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
