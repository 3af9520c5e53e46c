# Hands a request of several steps to the Kestra flow in flow.yml.
# This example was not run against Kestra itself: the tests play its part.

topics:
  - name: hr.orchestration.kestra.onboarding
    purpose: New employees, each of whom starts one execution
    owner: team-people
    schema:
      type: object
      required: [employeeId, name]
      properties:
        employeeId: {type: string}
        name: {type: string}
    key: {field: employeeId}
    retention: 7d

routes:
  - name: onboarding
    owner: team-people
    context: /employees/v1
    flow: orchestration
    topic: hr.orchestration.kestra.onboarding
    callback:
      allow: [https://hr.example/results/]
      timeout: 1h

consumers:
  - name: KestraOnboarding
    owner: team-people
    subscriptions:
      - topic: hr.orchestration.kestra.onboarding
        fields: [employeeId, name]
