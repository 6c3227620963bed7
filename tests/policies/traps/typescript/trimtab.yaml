language: typescript
entry: policy.js
