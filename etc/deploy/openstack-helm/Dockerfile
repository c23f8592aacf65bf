# The chart starts nova-conductor and nova-compute by those names. In this image, the names lead to
# the drop-ins. Set the package below, and give the chart's own image of Nova as BASE.
ARG BASE
FROM ${BASE}
RUN python3 -m pip list --format=freeze > /tmp/installed.txt \
    && python3 -m pip --no-cache-dir install -c /tmp/installed.txt "port-orchestrator @ git+URL" \
    && mkdir -p /opt/port-orchestrator/bin \
    && ln -s "$(command -v port-nova-conductor)" /opt/port-orchestrator/bin/nova-conductor \
    && ln -s "$(command -v port-nova-compute)" /opt/port-orchestrator/bin/nova-compute
ENV PATH=/opt/port-orchestrator/bin:$PATH
