language: python
entry: policy.py
