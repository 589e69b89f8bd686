# For the live page, in daemon/http/web/.
root: true
extends: eslint:recommended
env: {browser: true, es2020: true}
parserOptions: {ecmaVersion: 2020, sourceType: module}
rules:
  eqeqeq: error
  indent: [error, 2]
  max-len: [error, 120]
  max-lines-per-function: [error, 50]
  no-shadow: error
  no-var: error
  prefer-const: [error, {destructuring: all}]
  quotes: [error, single]
  semi: error
  require-atomic-updates: "off"  # mostly false alarms; ESLint 7 stopped recommending it
  require-jsdoc: [error, {require: {FunctionDeclaration: true, MethodDefinition: true, ClassDeclaration: true}}]
  valid-jsdoc: [error, {requireReturn: false, requireParamDescription: false, requireReturnDescription: false}]
  # Names and tags must stay text.
  no-restricted-properties:
    - error
    - property: innerHTML
    - property: outerHTML
    - property: insertAdjacentHTML
    - {object: document, property: write}
  # Only api.js sends requests, so that each has the token.
  no-restricted-globals: [error, fetch, XMLHttpRequest]
overrides:
  - files: [api.js]
    rules: {no-restricted-globals: "off"}
