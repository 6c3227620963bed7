language: typescript
entry: policy.ts
