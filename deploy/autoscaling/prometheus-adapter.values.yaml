# Values for prometheus-adapter's Helm chart. In the adapter's own config file, this list goes under `externalRules`.
rules:
  external:
    - seriesQuery: 'workload:sandbox_scale:factor{workload!=""}'
      resources:
        # The series has no namespace, so the HPA's must not be added to the query.
        namespaced: false
      name:
        matches: ^workload:sandbox_scale:factor$
        as: sandbox_scale_factor
      metricsQuery: max by (owner, workload) (<<.Series>>{<<.LabelMatchers>>})
