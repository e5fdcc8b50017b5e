# Argo CD's own types and settings. The group's other types belong to Workflows and Rollouts.
- applications.argoproj.io
- applicationsets.argoproj.io
- appprojects.argoproj.io
- configmaps.
