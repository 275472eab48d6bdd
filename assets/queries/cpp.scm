; Read after c.scm.
(function_declarator
  declarator: [(field_identifier) (qualified_identifier) (destructor_name) (operator_name)] @name) @declarator
(class_specifier name: (_) @name body: (_)) @class
(namespace_definition name: (_) @name) @module
(alias_declaration name: (_) @name) @type
(concept_definition name: (_) @name) @interface
