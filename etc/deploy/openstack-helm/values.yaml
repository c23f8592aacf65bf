# Add this file to the values of Nova's chart. IMAGE is the one that you built with the Dockerfile.
images:
  tags:
    nova_conductor: IMAGE
    nova_compute: IMAGE
pod:
  lifecycle:
    termination_grace_period:
      conductor:
        timeout: 200 # Longer than Nova's graceful_shutdown_timeout.
conf:
  nova:
    port_orchestrator:
      stage: auto
