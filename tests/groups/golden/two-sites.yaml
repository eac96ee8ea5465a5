version: 1
tiers:
  standard: {scheme: 2+1}
instances:
  - name: default_1_1
    failure_domain: {dc: ams, host: ams-n1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
      - {name: sdd, subdomain: d, size: 8TiB}
  - name: default_1_2
    failure_domain: {dc: fra, host: fra-n1}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
      - {name: sdd, subdomain: d, size: 8TiB}
  - name: default_2_1
    failure_domain: {dc: ams, host: ams-n2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
      - {name: sdd, subdomain: d, size: 8TiB}
  - name: default_2_2
    failure_domain: {dc: fra, host: fra-n2}
    disks:
      - {name: sda, subdomain: a, size: 8TiB}
      - {name: sdb, subdomain: b, size: 8TiB}
      - {name: sdc, subdomain: c, size: 8TiB}
      - {name: sdd, subdomain: d, size: 8TiB}
