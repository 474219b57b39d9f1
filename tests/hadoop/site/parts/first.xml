<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
  <property><name>included.after</name><value>part</value></property>
  <property><name>included.before</name><value>part</value></property>
  <property><name>final.included</name><value>part</value><final>true</final></property>
  <xi:include href="parts/latin1.xml"/>
</configuration>
