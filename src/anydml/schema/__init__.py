"""How an operator is declared, and what follows from its fields. The operators themselves are in anydml.ops.

- operator.py: the base class, and the registry. catalogue.py lists the module of each operator.
- fields.py, data_types.py and feature_levels.py: the annotations and constants that declarations use.
- coercion.py: converts the value of each field when a description is made.
- validation.py: checks a description. rules.py has the checks from which operators build their own.
- calls.py, arguments.py and wide_attributes.py: from the arguments of an operator's function to a description.
- tensor_lists.py: fields that hold an array of tensors.
- json/: reads and writes descriptions as JSON.
"""
