- id: graphc-check
  name: graphc check
  description: Checks the graphc specs among the changed YAML and JSON files.
  entry: graphc check --only-specs
  language: python
  additional_dependencies: [huggingface_hub]
  files: (?i)\.(ya?ml|json)$
  require_serial: true
- id: graphc-fmt
  name: graphc fmt
  description: Formats the graphc specs among the changed YAML and JSON files.
  entry: graphc fmt --only-specs
  language: python
  files: (?i)\.(ya?ml|json)$
  require_serial: true
