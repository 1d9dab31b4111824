# The context is the unpacked tarball of `cargo xtask dist`:
#   docker build -f deploy/Dockerfile -t signal-trace .
FROM scratch
COPY signal-trace /usr/bin/signal-trace
COPY copyright /usr/share/doc/signal-trace/copyright
ENTRYPOINT ["/usr/bin/signal-trace"]
