version: 1
tiers:
  standard: {scheme: 5+3}
instances:
  - name: default_10_1
    failure_domain: {host: n1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
  - name: default_11_1
    failure_domain: {host: n1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
  - name: default_12_1
    failure_domain: {host: n1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
  - name: default_20_1
    failure_domain: {host: n2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
      - {name: sdd, subdomain: d, size: 8TiB}
  - name: default_21_1
    failure_domain: {host: n2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
      - {name: sdd, subdomain: d, size: 8TiB}
  - name: default_22_1
    failure_domain: {host: n2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
      - {name: sdd, subdomain: d, size: 8TiB}
  - name: default_23_1
    failure_domain: {host: n2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
      - {name: sdd, subdomain: d, size: 8TiB}
  - name: default_30_1
    failure_domain: {host: n3}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
      - {name: sdd, subdomain: d, size: 8TiB}
      - {name: sde, subdomain: e, size: 8TiB}
  - name: default_31_1
    failure_domain: {host: n3}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
      - {name: sdd, subdomain: d, size: 8TiB}
      - {name: sde, subdomain: e, size: 8TiB}
  - name: default_32_1
    failure_domain: {host: n3}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
      - {name: sdd, subdomain: d, size: 8TiB}
      - {name: sde, subdomain: e, size: 8TiB}
  - name: default_40_1
    failure_domain: {host: n4}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_41_1
    failure_domain: {host: n4}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_42_1
    failure_domain: {host: n4}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
  - name: default_50_1
    failure_domain: {host: n5}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
  - name: default_51_1
    failure_domain: {host: n5}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
  - name: default_52_1
    failure_domain: {host: n5}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
