"""For real servers: a network with only a loopback, and process ids that all end with the first."""

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
APART = ["unshare", "--net", "--uts", "--pid", "--kill-child", "--mount-proc"]
