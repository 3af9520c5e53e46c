<?xml version="1.0" encoding="UTF-8"?>
<!--
  The backend of the API. This example was not run against WSO2 itself.

  In the Publisher, the same is an HTTP endpoint with this address, and an Add Header policy that sets
  Authorization to "Bearer " and the gateway's token.
-->
<endpoint xmlns="http://ws.apache.org/ns/synapse" name="waybill-invoices">
  <http method="post" uri-template="http://waybill.example:8080/in/invoices/v1">
    <!-- Longer than the timeout of any request_reply route, so that callers get Waybill's own 504. -->
    <timeout>
      <duration>15000</duration>
      <responseAction>fault</responseAction>
    </timeout>
    <!-- One failed call must not take the endpoint out of service for everyone. -->
    <suspendOnFailure>
      <errorCodes>-1</errorCodes>
      <initialDuration>0</initialDuration>
      <progressionFactor>1.0</progressionFactor>
      <maximumDuration>0</maximumDuration>
    </suspendOnFailure>
    <markForSuspension>
      <errorCodes>-1</errorCodes>
    </markForSuspension>
  </http>
  <property name="Authorization" scope="transport" value="Bearer THE-GATEWAY-TOKEN"/>
</endpoint>
