# Prometheus alert rules for port-orchestrator. Add this file to rule_files in prometheus.yml.
# Each runbook_url is a page of the manual. Put the address of your copy of the manual before it.

groups:
  - name: port-orchestrator
    rules:
      - alert: PortOrchestratorSegmentFilling
        expr: |
          max without (instance) (
            port_orchestrator_free_addresses / port_orchestrator_pool_addresses
          ) < 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Less than a tenth of the addresses of network {{ $labels.network_name }} are free on
            {{ $labels.physical_network }}.
          runbook_url: runbooks.html#portorchestratorsegmentfilling

      - alert: PortOrchestratorDebtStays
        expr: max without (instance) (port_orchestrator_debts) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: There has been unfinished clean-up for 30 minutes.
          runbook_url: runbooks.html#portorchestratordebtstays

      - alert: PortOrchestratorCleanupPaused
        expr: max without (instance) (port_orchestrator_cleanup_paused) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Background clean-up is paused.
          runbook_url: runbooks.html#portorchestratorcleanuppaused

      - alert: PortOrchestratorServersUndecided
        expr: max without (instance) (port_orchestrator_undecided_servers) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Clean-up cannot tell whether some servers still exist.
          runbook_url: runbooks.html#portorchestratorserversundecided

      - alert: PortOrchestratorFallbacksRising
        expr: |
          max without (instance) (increase(
            port_orchestrator_fallbacks_total{
              reason=~"unavailable|credentials|error|port_lost"
            }[15m]
          )) > 0
        labels:
          severity: warning
        annotations:
          summary: Boots or moves have taken stock Nova's path ({{ $labels.reason }}).
          runbook_url: runbooks.html#portorchestratorfallbacksrising

      - alert: PortOrchestratorDefect
        expr: |
          sum without (instance) (increase(
            port_orchestrator_operations_total{result="INTERNAL"}[15m]
          )) > 0
        labels:
          severity: warning
        annotations:
          summary: An operation of kind {{ $labels.kind }} has hit a defect.
          runbook_url: runbooks.html#portorchestratordefect

      - alert: PortOrchestratorStockConductor
        expr: max without (instance) (port_orchestrator_stock_conductor) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Stock nova-conductor runs on {{ $labels.host }} in cell {{ $labels.cell }}.
          runbook_url: runbooks.html#portorchestratorstockconductor

      - alert: PortOrchestratorAccountRefused
        expr: max without (instance) (port_orchestrator_account_refused) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Keystone refuses the account of worker {{ $labels.worker }}.
          runbook_url: runbooks.html#portorchestratoraccountrefused

      - alert: PortOrchestratorSourceDown
        expr: port_orchestrator_source_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Worker {{ $labels.instance }} cannot read from {{ $labels.source }}.
          runbook_url: runbooks.html#portorchestratorsourcedown

      - alert: PortOrchestratorNoWorker
        expr: absent(port_orchestrator_source_up)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No worker of port-orchestrator answers Prometheus.
          runbook_url: runbooks.html#portorchestratornoworker

      - alert: PortOrchestratorAuditFindings
        expr: max without (instance) (port_orchestrator_audit_findings) > 0
        labels:
          severity: warning
        annotations:
          summary: The last audit has findings of kind {{ $labels.kind }}.
          runbook_url: runbooks.html#portorchestratorauditfindings

      - alert: PortOrchestratorAuditOld
        expr: time() - max without (instance) (port_orchestrator_audit_timestamp_seconds) > 3 * 3600
        labels:
          severity: warning
        annotations:
          summary: No audit has been published for three hours.
          runbook_url: runbooks.html#portorchestratorauditold
