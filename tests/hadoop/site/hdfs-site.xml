<configuration>
  <property><name>replaced</name><value>hdfs</value></property>
  <property><name>kept.by.empty</name><value></value></property>
  <property><name>replaced.by.blank</name><value> </value></property>
  <property name="replaced.by.empty.attribute" value=""/>
  <property><name>final</name><value>hdfs</value></property>
  <property><name>final.attribute</name><value>hdfs</value></property>
  <property><name>final.misspelt</name><value>hdfs</value></property>
  <property><name>final.unset</name><value>hdfs</value></property>
  <property><name>final.included</name><value>hdfs</value></property>
  <property><name>dfs.federation.nameservices</name><value>${cluster}</value></property>
</configuration>
